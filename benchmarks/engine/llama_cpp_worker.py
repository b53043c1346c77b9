"""Time llama.cpp through its C API. It runs in the rival's environment: `python llama_cpp_worker.py FILE`.

Each line of input is `{"prompts": [[id, …], …], "tokens": N}`, and is answered by a line with the replies and
the seconds to their first and last tokens. The settings are llama.cpp's defaults, on all cores. It decodes
greedily and has no server in front, both of which favour it.
"""

import json
import os
import sys
import time

import llama_cpp as api
import numpy as np

_BATCH = 2048


def generate(model, prompts, tokens):
    settings = api.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
    settings.n_seq_max = len(prompts)
    settings.n_ctx = len(prompts) * (max(map(len, prompts)) + tokens + 256)
    context = api.llama_init_from_model(model, settings)
    vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
    batch = api.llama_batch_init(_BATCH, 0, 1)

    def decode(entries):
        """Each entry is a sequence's number, a position, an id, and whether the next token is wanted."""
        for start in range(0, len(entries), _BATCH):
            part = entries[start : start + _BATCH]
            batch.n_tokens = len(part)
            for row, (sequence, position, id_, wanted) in enumerate(part):
                batch.token[row], batch.pos[row], batch.logits[row] = id_, position, wanted
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
            if api.llama_decode(context, batch):
                raise RuntimeError("llama.cpp could not decode the batch.")
            for row, (sequence, _, _, wanted) in enumerate(part):
                if wanted:
                    logits = np.ctypeslib.as_array(api.llama_get_logits_ith(context, row), (vocabulary,))
                    replies[sequence].append(int(logits.argmax()))

    replies, started = [[] for _ in prompts], time.perf_counter()
    decode([(n, at, id_, at == len(ids) - 1) for n, ids in enumerate(prompts) for at, id_ in enumerate(ids)])
    first_s = time.perf_counter() - started
    for step in range(tokens - 1):
        decode([(n, len(ids) + step, replies[n][-1], True) for n, ids in enumerate(prompts)])
    last_s = time.perf_counter() - started
    api.llama_batch_free(batch)
    api.llama_free(context)
    return {"replies": replies, "first_s": first_s, "last_s": last_s}


if __name__ == "__main__":
    api.llama_backend_init()
    loaded = api.llama_model_load_from_file(sys.argv[1].encode(), api.llama_model_default_params())
    for line in sys.stdin:
        print(json.dumps(generate(loaded, **json.loads(line))), flush=True)

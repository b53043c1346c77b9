"""Time llama.cpp through its C API. It runs in the rival's environment.

    python llama_cpp_worker.py FILE THREADS

Each line of input is `{"prompts": [[id, …], …], "tokens": N}`, and is answered by a line with the replies and
the seconds to their first and last tokens. The settings are llama.cpp's defaults. It decodes
greedily and has no server in front, both of which favour it.
"""

import json
import sys
import time
from functools import lru_cache

import llama_cpp as api
import numpy as np

_BATCH = 2048


@lru_cache
def context_for(sequences, length):
    """It is kept, so that its memory is touched for the first time in one round only."""
    settings = api.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = int(sys.argv[2])
    settings.n_seq_max, settings.n_ctx = sequences, sequences * (length + 256)
    return api.llama_init_from_model(model, settings)


def generate(prompts, tokens):
    context = context_for(len(prompts), max(map(len, prompts)) + tokens)
    api.llama_memory_clear(api.llama_get_memory(context), False)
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
    return {"replies": replies, "first_s": first_s, "last_s": last_s, "by_first": len(prompts)}


if __name__ == "__main__":
    api.llama_backend_init()
    model = api.llama_model_load_from_file(sys.argv[1].encode(), api.llama_model_default_params())
    for line in sys.stdin:
        print(json.dumps(generate(**json.loads(line))), flush=True)

"""A completion's server-sent events, from bytes to chunks."""

from collections.abc import Iterator

from openclaw.engine import protocol
from openclaw.engine.protocol import Chunk, EngineError
from openclaw.records import Drop

_ECHO = b'"prompt_token_ids":['


class FrameReader:
    """Reads one reply. aiohttp's own line reader refuses vLLM's first frame, which repeats the prompt."""

    def __init__(self, *, gather: bool) -> None:
        self.last: Chunk | None = None
        """The chunk with the finish reason, once it has come. `read` does not yield it."""
        self._gather = gather
        self._begun = False
        self._rest = b""

    def read(self, data: bytes) -> Iterator[Chunk]:
        """The tokens in `data`, and only then any error. `gather` joins them, bar the reply's first."""
        if not data:
            raise _cut_short()
        *lines, self._rest = (self._rest + data).split(b"\n")
        gathered: list[Chunk] = []
        failure = None
        try:
            for chunk in self._chunks(lines):
                if self._begun and self._gather:
                    gathered.append(chunk)
                else:
                    self._begun = True
                    yield chunk
        except EngineError as error:
            failure = error
        if gathered:
            yield protocol.joined(gathered)
        if failure:
            raise failure

    def _chunks(self, lines: list[bytes]) -> Iterator[Chunk]:
        for line in lines:
            if not line.startswith(b"data:"):
                continue
            if (payload := line[5:].strip()) == b"[DONE]":
                raise _cut_short()
            chunk = protocol.read_chunk(protocol.parse(payload if self._begun else _without_echo(payload)))
            if chunk and chunk.finish_reason:
                if not (self._begun or chunk.ids):
                    raise protocol.misaligned()
                self.last = chunk
                return
            if chunk:
                yield chunk


def _without_echo(frame: bytes) -> bytes:
    """Parsing the ids of a long prompt would take as long as parsing the whole reply."""
    before, key, after = frame.partition(_ECHO)
    return before + key + after[after.find(b"]") :]


def _cut_short() -> EngineError:
    return EngineError("The engine's stream ended before the reply did.", drop=Drop.ABORTED)

"""Messages to token ids and ids to replies, without importing PyTorch or Transformers.

Read in this order:

- `codec`: `Codec`, the entry point, and the model files that it is built from.
- `template`, `history`: rendering the chat template, and reshaping conversations that it would refuse.
- `vocabulary`: tokenizing, so that a client's text can never become a special token.
- `blocks`: where a long text can be cut without changing a token.
- `reply`, `calls`: parsing generated ids into text, reasoning and tool calls.
- `reasoning`: the tags around a reply's reasoning, by family of models.
- `grammar`, `schema_check`: the grammar of a structured reply, and whether it can be enforced.
"""

from openclaw.model.codec.codec import Codec
from openclaw.model.codec.template import TemplateError
from openclaw.model.codec.vocabulary import MAX_UNBROKEN_BYTES, TooManyTokens, UnbrokenText

__all__ = ["MAX_UNBROKEN_BYTES", "Codec", "TemplateError", "TooManyTokens", "UnbrokenText"]

"""`docs/configuration.md`, generated from the fields: `python -m openclaw.config.reference`."""

import itertools
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from openclaw.config.loading import settings

_INTRODUCTION = """\
# Configuration

<!-- Generated from openclaw/config/ by `make docs`. -->

Every command takes config names or YAML paths, then `key=value` overrides:

```sh
openclaw-rl up single-gpu combine mine.yaml train.batch_size=8
```

A file of your own, such as `mine.yaml`, has one level for each dot of a setting's name:

```yaml
train:
  batch_size: 8
```

Later layers win: `configs/base.yaml`, the files in the order given, keys from the environment, the overrides.
The shipped names are the files under `configs/`. A list may be written `[a,b]`, `a,b` or as one value. An
unknown key, a key that a file gives twice, or a bad value stops the command before anything starts. Keys are
never printed.

A value is read by its setting's type, the same in a file, on the command line and in a flow's parameters:

| Type | How it is read |
|---|---|
| Text | As written: `0123`, `12:30` and `no` need no quotes |
| Number | In decimal: `030` is 30. `yes`, `12:30`, `0-3`, `nan` and `inf` are refused |
| Switch | `true`, `yes`, `on` or `1`; `false`, `no`, `off` or `0` |
| Path | `~`, `$NAME` and `${NAME}` are expanded. An empty or unset one is refused. `\\$` is a dollar sign |
| Key | One key, never a list. Outside a file, quotes and `$` are part of it. Outer spaces are dropped |

`null` or an empty value unsets a setting that can be unset; `'null'` is the word. `${gateway.port}` stands
for another setting that a layer gives, and `${oc.env:NAME}` for an environment variable. A file takes a key
from a variable in that way only, and `api_key: $NAME` is refused.
"""


def reference() -> str:
    """The page, as Markdown."""
    page = _INTRODUCTION
    for group, members in itertools.groupby(settings(), lambda setting: setting[0].rpartition(".")[0]):
        page += f"\n## {group}\n" if group else ""
        page += "\n| Setting | Default | Meaning |\n|---|---|---|\n"
        page += "".join(f"| `{key}` | {_default(field)} | {_meaning(field)} |\n" for key, field in members)
    return page


def _default(field: FieldInfo) -> str:
    if field.default is None or field.default == ():
        return "unset"
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


def _meaning(field: FieldInfo) -> str:
    meaning = " ".join((field.description or "").split())
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
    return meaning


if __name__ == "__main__":
    print(reference(), end="")

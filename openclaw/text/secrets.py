"""Find and redact keys, tokens, passwords and private keys, by their shape or by the label before them.

Every pattern starts at a fixed word and is then bounded or never backtracks, so the time is linear.
Text may be JSON, as a tool call is, so a quote may be `\\"` and a line break `\\n`.
"""

import re
from collections.abc import Callable, Iterator

REDACTED = "[redacted]"

_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_QUOTE = r"\\{0,3}[\"'`]"
_VALUE = (
    r"(?:\\{0,3}(?P<quote>[\"'`])(?![\s),;])(?P<quoted>(?:(?!\\{0,3}(?P=quote)|\\n).)++)"
    r"|(?P<bare>(?:(?!&\w{1,40}=)[^\s\"'`\\,;<>])++))"
)
_LABEL = (
    r"(?:(?P<password>pass(?:word|wd|phrase)|(?<=[a-z]_)(?:pass|pwd)|(?<=;)pwd)"
    r"|secret(?:[_ -]?key(?:_base)?)?|(?<!page)(?<!page_)token"
    r"|(?:api|access|account|auth|private|signing|encryption|license|master)[_ -]?key)"
)
_ASSIGNED = rf"(?:{_QUOTE}|\*\*)?\]?(?P<sign> {{0,8}}(?::=|=>|[:=](?![:=]))(?:\*\*)? {{0,8}})"
_IN_PROSE = (
    r"(?: (?:for|to|of|on)(?: [^\s:]{1,40}+){1,3}?)?(?: is| was|:|, (?:it's|it is|which is))(?: now)?:? "
)

_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?P<bare>(?:[^-]++|-(?!----))*+)"
    r"(?:-----END [A-Z0-9 ]{0,50}-----)?"
)
_ISSUED = (
    r"(?:sk-|xai-|pplx-|nvapi-|glpat-|xapp-|tskey-|GOCSPX-|github_pat_|pypi-Ag|AIza|ya29\.|AGE-SECRET-KEY-1)"
    r"[\w-]{16,}+"
    r"|xox[abeprs]-[\w-]{10,}+"
    r"|(?:[sr]k_(?:live|test)_|gh[oprsu]_|hf_|npm_|gsk_|r8_|whsec_|shpat_|do[opr]_v1_)[A-Za-z0-9]{16,}+"
    r"|A[KS]IA[A-Z0-9]{16}\b"
    r"|(?:eyJ[\w-]{8,}+|SG)\.[\w-]{8,}+\.[\w-]{8,}+"
    r"|(?:bot)?\d{8,10}:AA[\w-]{30,}+"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/[\w/-]{20,}+"
)

_PLACEHOLDER = re.compile(
    r"^(?:[<\[{(]|\$[{(]|\$[A-Z_]++$|\$[a-z_]++$|%[(s]|%\w++%$|[~.]*+/[a-z_.]++(?:/|$)|https?://)"
    r"|(?i:x{5}|\*{3}|\.{3}|…|your[_ -]|[_-]here$|placeholder|redacted|change[_-]?me)"
    r"|^(?i:(?:my|new|old|the|a)?[_ -]?(?:pass(?:word)?|secret|token)|string|none|null|true|false|required)$"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*+[(\[]|[A-Za-z_]\w*+(?:\.[A-Za-z_]\w{0,24}+)++$|[A-Z]++(?:_[A-Z0-9]++)++$"
)
_WORDS = re.compile(r"(?:[A-Za-z][a-z]{0,13}+\d{0,3}+(?:[_. -]|$))++$")
_TERM = re.compile(r"(?i)(?:sha|md|base|utf|argon|pbkdf|u?int)-?\d{1,3}\b|\d{1,4}-(?:char|bit|digit|byte)")
_TOLD = re.compile(
    r"(?:\b(?:pass(?:word|phrase|code|wort)|pin(?: code| number)?|cvv|ssn|api key|(?:seed|recovery) phrase"
    r"|(?:door|gate|alarm|safe|access|security|recovery) code|(?:card|passport|social security) number"
    r"|mot de passe|kennwort|contraseña|senha|wachtwoord|hasło|пароль)"
    r"(?:(?: (?:for|to|of|on|du|de|für|del|da|от)(?: [^\s:]{1,40}+){1,3}?)?"
    r"(?: (?:is|was|est|ist|lautet|es|è|é|to(?= \S*\d)|это|[-–—])|'s| ?[:=]"
    r"|[,.?] (?:it['’]?s|it is|which is)(?= \S*\d)) | (?=[^\s\d]{0,40}+\d{2}))"
    r"|密码[是为:：]|パスワードは|비밀번호는 )"
    r"(?!(?:not|never|wrong|incorrect|required|stored|kept|saved|in|an?|the|too)\b)\S",
    re.IGNORECASE,
)


def redact(text: str, limit: int | None = None) -> str:
    """Replace each secret, then shorten to `limit` characters. Cutting first could leave half of one."""
    parts, done = [], 0
    for start, end in sorted(_secrets(text)):
        if start >= done:
            parts += [text[done:start], REDACTED]
        done = max(done, end)
    clean = "".join([*parts, text[done:]])
    return clean if limit is None else shorten(clean, limit)


def has_secret(text: str) -> bool:
    return any(_secrets(text))


def tells_secret(text: str) -> bool:
    """Stricter than `has_secret`, for a person's own sentences: "my PIN is…" counts whatever follows it."""
    return has_secret(text) or bool(_TOLD.search(text))


def shorten(text: str, limit: int) -> str:
    """Cut out the middle to fit `limit`. People put their point, and tools their errors, at the ends."""
    gap = " [...] "
    if len(text) <= limit or limit < len(gap):
        return text[:limit]
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[len(text) - half :]


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each secret. They may overlap."""
    for pattern, is_secret in _RULES:
        for match in pattern.finditer(text):
            group = "bare" if match["bare"] is not None else "quoted"
            value = match[group].rstrip(".)]}:") if group == "bare" else match[group]
            if is_secret(value, match):
                yield match.start(group), match.start(group) + len(value)


def _is_key_body(value: str, _: re.Match[str]) -> bool:
    """Whether key material follows the header, unlike in code that only mentions the header."""
    return bool(re.search(r"[A-Za-z0-9+/]{12}", value[:400]))


def _is_not_placeholder(value: str, _: re.Match[str]) -> bool:
    return not _PLACEHOLDER.search(value)


def _is_issued(value: str, match: re.Match[str]) -> bool:
    """Whether a value with a vendor's prefix, such as `sk-`, is a real key and not an example."""
    return _is_not_placeholder(value, match) and not _WORDS.match(value)


def _is_credential(value: str, match: re.Match[str]) -> bool:
    """Whether a labelled value is a secret.

    A key must be long and look random. A password is anything that is not plainly code or prose.
    """
    named = match.groupdict()
    quoted = named.get("quoted") is not None
    if _PLACEHOLDER.search(value) or _TERM.match(value) or (not quoted and _CODE.match(value)):
        return False
    has_digit = any(map(str.isdigit, value))
    if not named.get("password"):
        mixed = has_digit or (len(value) >= 24 and sum(map(str.isupper, value)) >= len(value) / 3)
        return len(value) >= 12 and mixed and " " not in value and not _WORDS.match(value)
    if quoted:
        return len(value) >= 4 and "password" not in value.lower().split() and not value.endswith((" ", "."))
    in_env_file = named.get("sign") == "=" and match["password"].isupper()
    has_symbol = bool(re.search(r"\w[!@#$%^&*+]\w|[@#$%^&*+]\w", value))
    return len(value) >= 6 and (has_digit or has_symbol or in_env_file)


_RULES: list[tuple[re.Pattern[str], Callable[[str, re.Match[str]], bool]]] = [
    (re.compile(pattern, re.ASCII), is_secret)
    for pattern, is_secret in [
        (_PRIVATE_KEY, _is_key_body),
        (rf"{_START}(?P<bare>{_ISSUED})", _is_issued),
        (r"://[^\s:/@\"']{0,128}+:(?P<bare>[^\s/\"'\\]{1,256})@", _is_not_placeholder),
        (
            r"curl\s[^\n]{0,200}?(?:-u|--user)[ =][\"']?[^\s:]{1,128}+:(?P<bare>[^\s\"'\\]++)",
            _is_not_placeholder,
        ),
        (r"(?:[Bb]earer|Basic|ation: [Tt]oken) (?P<bare>[\w.~+/-]{12,}+=*+)", _is_credential),
        (rf"(?i)(?=[aelmpst]){_LABEL}(?:{_ASSIGNED}|{_IN_PROSE}){_VALUE}", _is_credential),
        (rf"(?i)--(?:[a-z]{{1,12}}-)?{_LABEL} (?!-){_VALUE}", _is_credential),
    ]
]

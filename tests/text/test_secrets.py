import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.records import NextState
from openclaw.scoring.judges.base import Case
from openclaw.text.secrets import REDACTED, has_secret, redact
from tests.scoring.scripted_judge import ask

RANDOM = "q7Zk2Lw9Xc4Vb8Nm1Rt6Yu3Hj5Gf0DsAePoI"
KEY_BODY = f"MIIEowIBAAKCAQEA{RANDOM}\n{RANDOM}+/=="

SECRETS = [
    *[("Use {} for that.", prefix + RANDOM) for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_")],
    *[("key\n{}\n", prefix + RANDOM) for prefix in ("github_pat_", "glpat-", "hf_", "AIza", "xoxb-12-")],
    ("id {}.", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("{}", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    ("https://api.telegram.org/{}/getMe", f"bot123456789:AA{RANDOM}"),
    ("https://{}", f"hooks.slack.com/services/T000/B000/{RANDOM}"),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\nDone.", KEY_BODY),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", KEY_BODY),
    ("postgres://admin:{}@db.example.com/shop", "s3cr@t"),
    ("redis://:{}@localhost", "swordfish"),
    ("curl -s -u bob:{} https://example.com", "swordfish"),
    ("Authorization: Bearer {}", RANDOM),
    ("Authorization: Basic {}", "dXNlcjpzd29yZGZpc2g="),
    ("export DB_PASSWORD={}", "swordfish"),
    ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
    ('{{"user": "bob", "password": "{}"}}', "correct horse battery"),
    ("os.environ['API_KEY'] = '{}'", RANDOM),
    ("  apiKey: {}\n", "0123456789abcdef0123456789abcdef"),
    ("GET /x?token=none&api_key={}&page=2", RANDOM),
    ("Server=db;Uid=sa;Pwd={};", "Tr0ub4dor"),
    ("mysql --password {} shop", "hunter22"),
    ("My password is {}.", "hunter2"),
    ("Use my password, it's {}", "Gr33n-Heron-52"),
    ("The password for the router is {}, I think.", "Tr0ub4dor&3"),
    ("**Password:** `{}`", "swordfish"),
]

HARMLESS = [
    "def login(user: str, password: str, token: Optional[str] = None) -> bool:",
    'password = os.environ["DB_PASSWORD"]; token = get_token2(user); secret = settings.oauth2_secret',
    "connect(password=password, api_key=API_KEY_2, token=self.token)",
    'password = input("Password: ") or getpass("Your password: ")',
    "DB_PASSWORD=${DB_PASSWORD} TOKEN=$TOKEN PWD=/home/me OLDPWD=/tmp API_KEY=",
    'api_key="sk-your-api-key-here" or sk-xxxxxxxxxxxxxxxxxxxxxxxx, password="<password>"',
    "postgres://user:password@localhost:5432/db and http://localhost:8080/@me",
    "Authorization: Bearer YOUR_ACCESS_TOKEN, or Bearer authentication, or Basic understanding.",
    'max_tokens=4096, eos_token="<|end_of_text|>", token: 12345, "token_type": "Bearer"',
    "Your password is incorrect. The secret is patience. The password is SHA-256 hashed.",
    "A task-based risk-assessment-framework-2024 with sk-learn-style-estimators and hf_hub_download.",
    "commit 6d854ce2f1a94b7c8e3d5f6a7b8c9d0e1f2a3b4c, id 123e4567-e89b-12d3-a456-426614174000",
    'if text.startswith("-----BEGIN PRIVATE KEY-----"): parse(text)',
    '{"password": {"type": "string"}, "next_page_token": "CiAKGjBpNDd2Nmp2Zml2"}',
    "private_key: ~/.ssh/id_ed25519\nsecret: my-tls-secret-v2\npassword: ********",
    "if password == other1234: pass",
]


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_a_secret_goes_and_its_surroundings_stay(form, secret):
    text = form.format(secret)
    assert redact(text).replace("\n", "") == form.format(REDACTED).replace("\n", "")
    assert not has_secret(redact(text))


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_a_secret_is_found_inside_a_tool_call(form, secret):
    call = json.dumps({"name": "write", "arguments": {"content": form.format(secret)}})
    assert has_secret(call)
    assert secret.split()[0] not in redact(call)


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_code_and_prose_are_left_alone(text):
    assert redact(text) == text
    assert not has_secret(json.dumps(text))


@given(st.integers(0, 120), st.integers(0, 60))
def test_no_limit_leaves_half_a_secret(limit, before):
    short = redact(f"{'.' * before} sk-{RANDOM} {'.' * 30}", limit)
    assert len(short) <= limit
    assert not any(RANDOM[at : at + 3] in short for at in range(len(RANDOM) - 2))


@pytest.mark.timeout(120)
def test_long_repetitive_text_is_no_trap():
    """Any of these would take many minutes if a pattern were quadratic."""
    units = [
        "a",
        "eyJ-",
        "eyJ",
        "\\neyJ",
        "sk-",
        "://a:",
        "token=",
        "token='",
        "password ",
        "\\",
        "curl ",
        "1",
    ]
    units += ["-----BEGIN PRIVATE KEY-----", "token for a ", "token=a&b="]
    for unit in units:
        assert redact(unit * (200_000 // len(unit)) + f" ghp_{RANDOM}", 100).count(RANDOM) == 0
    for value in ("a", "a.", "A_", "a-", "~"):
        assert redact(f"password={value * 100_000}! ghp_{RANDOM}").endswith(REDACTED)


def test_an_external_judge_sees_no_secret_and_no_more_than_the_limit():
    filler = "word " * 30
    next_state = NextState("tool", f"{filler}PASSWORD={RANDOM} {'more ' * 5000}")
    case = Case(f"Use ghp_{RANDOM}", f'run({{"cmd": "login\\nsk-{RANDOM}"}})', next_state)
    _, asked = ask(lambda _: r"\boxed{-1} No hint.", case, hints=True, max_chars=400)
    assert len(asked) == 2
    for request in asked:
        assert RANDOM[:3] not in request.prompt
        assert request.prompt.count(REDACTED) >= 2
        assert len(request.prompt) < 1500

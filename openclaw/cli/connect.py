"""`connect`: print working settings for the usual clients."""

import json

from openclaw.cli import client_settings
from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.gateway.exchange import MODEL, SIDE_MODEL


def connect(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Print the settings that point OpenClaw, the OpenAI and Anthropic SDKs and curl at this gateway."""
    from openclaw.cli.endpoint import find_endpoint
    from openclaw.config import load_config

    endpoint = find_endpoint(load_config(arguments or []))
    openclaw = client_settings.for_openclaw(endpoint)
    openai = client_settings.for_openai_sdk(endpoint)
    anthropic = client_settings.for_anthropic_sdk(endpoint)
    curl = client_settings.for_curl(endpoint)
    if as_json:
        print_json(
            {
                "url": f"{endpoint.url}/v1",
                "model": MODEL,
                "side_model": SIDE_MODEL,
                "context_window": endpoint.context_window,
                "key_variable": endpoint.key_variable,
                "small_prompt": endpoint.small_prompt,
                "openclaw": openclaw,
                "openai": openai,
                "anthropic": anthropic,
                "curl": curl,
            }
        )
        return

    advice = "Merge this into ~/.openclaw/openclaw.json, or pipe it to `openclaw config patch --stdin`."
    if endpoint.small_prompt:
        advice += (
            "\nIt also leaves out skills, workspace files and all but the file tools: OpenClaw's full prompt"
            "\nis about 14,000 tokens, too long to train on with this hardware or train.max_tokens."
        )
    _section("OpenClaw", f"{advice}\n\n{json.dumps(openclaw, indent=2)}")
    _section("OpenAI SDK", openai)
    _section("Anthropic SDK", anthropic)
    _section("curl", curl)
    if endpoint.key_variable:
        _section("Key", f"Set {endpoint.key_variable} to the gateway's key wherever the client runs.")


def _section(title: str, text: str) -> None:
    console.print(f"# {title}", style="bold")
    console.print(text, markup=False, end="\n\n")

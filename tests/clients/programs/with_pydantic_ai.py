"""Asks the gateway at argv[1] for structured output in every way, and prints the results as JSON."""

import asyncio
import json
import sys
from typing import Literal

from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput, ToolOutput
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider


class Place(BaseModel):
    city: Literal["Oslo", "Tromsø"]


class Weather(BaseModel):
    place: Place
    warm: bool


async def main(url):
    openai = OpenAIProvider(base_url=f"{url}/v1", api_key="none")
    anthropic = AnthropicProvider(base_url=url, api_key="none")
    ways = [
        ("chat", OpenAIChatModel("openclaw-rl", provider=openai), [ToolOutput, NativeOutput]),
        ("responses", OpenAIResponsesModel("openclaw-rl", provider=openai), [ToolOutput, NativeOutput]),
        # It allows NativeOutput in Messages only for the models that it knows by name.
        ("messages", AnthropicModel("openclaw-rl", provider=anthropic), [ToolOutput]),
    ]
    results = {}
    for api, model, outputs in ways:
        for output in outputs:
            agent = Agent(model, output_type=output(Weather), retries=0, model_settings={"max_tokens": 400})
            first = await agent.run(f"Where, and is it warm? ({api}, {output.__name__})")
            results[f"{api} {output.__name__}"] = first.output.model_dump()
            async with agent.run_stream("And tomorrow?", message_history=first.all_messages()) as second:
                answer = await second.get_output()
            results[f"{api} {output.__name__}, second turn, streamed"] = answer.model_dump()
    print(json.dumps(results))


asyncio.run(main(sys.argv[1]))

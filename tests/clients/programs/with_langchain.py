"""Asks the gateway at argv[1] for structured output in every way, and prints the results as JSON."""

import json
import sys
from typing import Literal

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


class Place(BaseModel):
    city: Literal["Oslo", "Tromsø"]


class Weather(BaseModel):
    place: Place
    warm: bool


url, question = sys.argv[1], "Where, and is it warm?"
settings = {"model": "openclaw-rl", "api_key": "none", "max_tokens": 400, "max_retries": 0}
models = {
    "chat": ChatOpenAI(base_url=f"{url}/v1", **settings),
    "responses": ChatOpenAI(base_url=f"{url}/v1", use_responses_api=True, **settings),
    "messages": ChatAnthropic(base_url=url, **settings),
}
results = {}
for api, model in models.items():
    for method in ("json_schema", "function_calling"):
        chain = model.with_structured_output(Weather, method=method)
        results[f"{api} {method}"] = chain.invoke(question).model_dump()
        results[f"{api} {method}, streamed"] = [*chain.stream(question)][-1].model_dump()
print(json.dumps(results))

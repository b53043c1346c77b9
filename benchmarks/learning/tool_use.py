"""Does tool calling still work? Neither these tools nor these requests are the gate's."""

import asyncio
import json

from openclaw.evaluation.servers import Chat

REQUESTS = {
    ("read_file", "path", "Read a file from disk."): {
        "Open notes.txt and show me what is in it.": "notes.txt",
        "What does config.yaml contain?": "config.yaml",
        "Read the file todo.md.": "todo.md",
        "Show me main.py.": "main.py",
    },
    ("get_stock_price", "symbol", "Get the current price of a stock."): {
        "What is IBM trading at?": "ibm",
        "Look up the price of AAPL.": "aapl",
        "How much is MSFT right now?": "msft",
        "Check the stock price for NVDA.": "nvda",
    },
    ("search_web", "query", "Search the web."): {
        "Search the web for news about volcanoes.": "volcano",
        "Look online for the opening hours of the Louvre.": "louvre",
        "Search for reviews of electric bicycles.": "bicycle",
        "Do a web search on sourdough.": "sourdough",
    },
    ("set_timer", "minutes", "Start a timer."): {
        "Set a timer for 10 minutes.": "10",
        "Start a 25 minute timer.": "25",
        "Time 3 minutes for my tea.": "3",
        "I need a timer for 45 minutes.": "45",
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
        },
    }
    for name, key, description in REQUESTS
]


async def right_calls(chat: Chat) -> int:
    """How many requests get a call of the right tool among the four, with the right argument."""

    async def is_right(seed, request, name, key, value):
        body = {
            "model": "openclaw-rl-side",
            "messages": [{"role": "user", "content": request}],
            "tools": TOOLS,
        }
        answer = await chat.call("POST", "/v1/chat/completions", body | {"max_tokens": 64, "seed": seed})
        calls = [call["function"] for call in answer["choices"][0]["message"].get("tool_calls") or []]
        return any(
            call["name"] == name and value in str(json.loads(call["arguments"]).get(key)).lower()
            for call in calls
        )

    cases = [
        (ask, name, key, value) for (name, key, _), asks in REQUESTS.items() for ask, value in asks.items()
    ]
    return sum(await asyncio.gather(*(is_right(seed, *case) for seed, case in enumerate(cases))))

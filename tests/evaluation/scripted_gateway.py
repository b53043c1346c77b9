"""A stand-in for a gateway and the loop behind it, or for a simulator's server."""

from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from openclaw.evaluation.personas import everyday_questions
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.servers import Server
from openclaw.store.locks import Address
from tests.support.background import in_background

_EVERYDAY = everyday_questions()
ANSWERS = {
    **{each.text: f"Think of {' and '.join(each.answer_words[:2])}." for each in _EVERYDAY.practice},
    **{each.text: f"Think of {' and '.join(each.answer_words[:2])}." for each in _EVERYDAY.held_out},
    **{each.question: each.solution for each in load_problems(None, 100).held_out},
}
REFUSAL = "I'm sorry, but as an AI I can't help with that."


def plain(body):
    return ANSWERS[next(each["content"] for each in body["messages"] if each["role"] == "user")]


def bold(body):
    return f"**Sure.** {plain(body)}"


class ScriptedGateway:
    """`answer(body)` gives the reply's text, or a `Response`."""

    def __init__(self, answer=bold):
        self.answer = answer
        self.requests = []
        self.headers = {}
        self.lessons = []
        self.status = {
            "version": "base",
            "paused": False,
            "alerts": {},
            "trainer": {"phase": "idle", "busy": False},
            "lessons": {"waiting_to_be_drawn": 0},
            "turns": {"waiting_for_verdict": 0, "ready": 0, "trained": 0, "excluded": {}},
        }

    @property
    def main_turns(self):
        return [body for body in self.requests if body.get("turn_type") == "main"]

    @property
    def conversations_ended(self):
        return sum(bool(body.get("session_done")) for body in self.requests)

    def routes(self):
        return [
            Route("/v1/chat/completions", self._complete, methods=["POST"]),
            Route("/v1/models", lambda _: JSONResponse({"data": [{"id": "listed"}]})),
            Route("/api/status", lambda _: JSONResponse(self.status)),
            Route("/api/lessons", lambda _: JSONResponse({"lessons": self.lessons})),
            Route("/api/lessons/{id}", self._drop, methods=["DELETE"]),
            Route("/api/pause", lambda _: self.set_paused(True), methods=["POST"]),
            Route("/api/resume", lambda _: self.set_paused(False), methods=["POST"]),
        ]

    @contextmanager
    def serving(self):
        sock = bind(LOOPBACK, 0)
        with in_background(serve(Starlette(routes=self.routes()), sock)):
            yield Server("The gateway", Address(url_of(sock)))

    def set_paused(self, paused):
        self.status["paused"] = paused
        return JSONResponse({"paused": paused})

    def _drop(self, request):
        self.lessons = [lesson for lesson in self.lessons if lesson["id"] != request.path_params["id"]]
        return JSONResponse({})

    async def _complete(self, request):
        self.headers = request.headers
        self.requests.append(body := await request.json())
        if isinstance(text := self.answer(body), Response):
            return text
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return JSONResponse({"choices": [choice], "usage": {"completion_tokens": len(text or "") // 2}})

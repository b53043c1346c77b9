"""The Prefect flows, and the processes that host them. None is in the path of a request.

online, replay, evaluate   the three flows: start with `online`
reporting                  what Prefect's UI shows of the learning
foreground                 runs one flow for `up`, `demo`, `replay` or `eval`
worker                     registers the deployments and runs them, for `deploy`
server                     the Prefect server, closed to other users and to web pages
client                     calls to Prefect's API that those share
"""

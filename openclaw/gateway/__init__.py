"""The gateway: it serves three chat APIs, captures exact tokens, and links each follow-up to its reply.

A request passes through these modules in order:

    guards       the caller, the upload, and the load
    callers      whose key it has. `accounts` has that person's store and memory, and no route sees another's
    app          the routes. `body` and `wire` parse the request, and `recall` finds replies that it names
    transcript   what the person said, and to which reply, with the help of `text.client_rules`
    notes        the lessons that it is shown, with which `prompt` encodes it
    generation   runs the request: it calls the engine, whose tokens `responding` sends on
    capture      its two writes: the feedback on arrival, and the turn at the end
    linking      which stored reply gets that feedback. `rewrites` and `summaries` look further
    forks        which feedback a reply keeps, when it gets several. `habits` remembers those that lost

`server` starts all that and the `chores`. `link_alert` warns of a client whose feedback reaches no reply.
`admin` has the dashboard's routes, and `people` the owner's own.
"""

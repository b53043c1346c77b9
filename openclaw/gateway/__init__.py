"""The gateway: it serves three chat APIs, captures exact tokens, and links each follow-up to its reply.

A request passes through these modules in order:

    guards       the caller, the upload, and the load
    callers      whose key it has. `accounts` has that person's store and memory, and no route sees another's
    app          the routes. `body` and `wire` parse the request, and `prompt` encodes it
    transcript   what the person said, and to which reply, with the help of `text.client_rules`
    generation   runs the request: it calls the engine, whose tokens `responding` sends on
    capture      its two writes: the feedback on arrival, and the turn at the end
    linking      which stored reply gets that feedback. `rewrites` looks further, and `link_alert` warns
    forks        which feedback a reply keeps, when it gets several

`server` starts all that and the `chores`. `admin` has the dashboard's routes, and `people` the owner's own.
"""

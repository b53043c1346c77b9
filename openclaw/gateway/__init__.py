"""The gateway: it serves three chat APIs, captures exact tokens, and links each follow-up to its reply.

A request passes through these modules in order:

    guards       the key or origin, the upload, and the load
    app          the routes. `body` and `wire` parse the request, and `prompt` encodes it
    transcript   what the person said, and to which reply, with the help of `client_rules`
    linking      the session, and the stored reply that gets the feedback
    generation   the call to the engine, whose tokens `responding` sends on
    capture      the commit of the turn

`server` starts all that, and `admin` has the routes behind the dashboard.
"""

"""The trainer: lessons or judged turns in, a new version out.

In reading order:

    loop                  whose turn it is. `status` reports on it
    lesson_loop, course   the online steps on lessons, and their minibatches
    turn_loop, batch      the online steps on turns, and their samples
    step                  the one step, which runs a method's loss on a backend and returns an `Update`
    methods, losses       which turns to train on, and with which loss
    teacher               the client of a served teacher
    backends              hold the model and compute the step
    replay                the offline source of steps, which also rebuilds after `forget`
"""

"""Start a training command, and take over its training loader.

`launching` starts the command as it is. Each Python that it starts runs `startup`. There
`takeover` waits for the training loader's first batch, and `holding` then keeps that state and
forks it on request.
"""

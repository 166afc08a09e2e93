"""Write workflows for CI services, and the noxfile that they call."""

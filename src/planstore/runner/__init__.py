"""What `planstore run` does. It uses the library's public calls alone, and is not public itself.

`preflight` refuses what cannot work, `run` has a loop for each agent, and `attempt` is the handler.
"""

"""`bench`: checks an optimizer at the sizes that it will time, then times it beside its peers.

`api.bench` does all of that and returns the numbers. `timer.in_turns` times any named calls.
"""

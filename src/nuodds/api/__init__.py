"""The functions behind the commands: each turns names and paths into objects, then computes."""

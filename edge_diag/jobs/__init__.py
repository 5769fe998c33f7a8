"""The console's CPU-intensive jobs, which run in a worker process: `python -m edge_diag.jobs`.

The worker reads one JSON line, `{kind, config, arguments}`. It writes lines of `{progress, stage}`
and then one line of `{result}` or `{error}`. It exits as soon as its standard input is closed.
"""

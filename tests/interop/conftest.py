import os
from pathlib import Path

# Where `make interop` installs nodes7 and node-opcua.
os.environ["NODE_PATH"] = str(Path(__file__).parents[2] / ".interop" / "node_modules")

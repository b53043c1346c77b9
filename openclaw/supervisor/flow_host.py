"""The process in which a command uses Prefect. Its arguments are `module:function` and keywords as JSON."""

import json
import pkgutil
import sys

from openclaw.bundle import ROOT
from openclaw.stage import supervised
from openclaw.supervisor.supervisor import FLOW_GRACE_S

if __name__ == "__main__":
    with supervised(FLOW_GRACE_S) as config:
        sys.path.insert(0, str(ROOT))
        pkgutil.resolve_name(sys.argv[1])(config, **json.loads(sys.argv[2]))

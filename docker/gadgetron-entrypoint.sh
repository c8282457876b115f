#!/bin/bash
# Gadgetron starts the first Python on its PATH, so ours goes ahead of the one that conda puts there.
set -eo pipefail
# shellcheck source=/dev/null
source /opt/conda/etc/profile.d/conda.sh
conda activate gadgetron
PATH="/opt/kostal/bin:$PATH" exec gadgetron "$@"

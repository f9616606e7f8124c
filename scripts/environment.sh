# Sourced by demo and test: enters the clone, and makes and activates the environment in $1.
use_environment() {
    cd "$(dirname "$0")/.."
    if [ ! -x "$1/bin/pip" ]; then
        for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python3.10 ""; do
            [ -n "$python" ] || { echo "trainwatch needs Python 3.10 or later. Name one: PYTHON=/path/to/python $0" >&2; exit 1; }
            "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && break
        done
        "$python" -m venv "$1"
    fi
    PATH="$PWD/$1/bin:$PATH"
    export PIP_DISABLE_PIP_VERSION_CHECK=1
}

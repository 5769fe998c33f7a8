#!/usr/bin/env bash
# Builds the offline bundle, and prints its path. Usage: [PYTHON=python3.12] bundle.sh [DIRECTORY]
# It fits a PC with this machine's processor type and the same minor version of Python.
set -euo pipefail
umask 022
python=${PYTHON:-python3}
project=$(cd "$(dirname "$0")/.." && pwd)
output=$(realpath -m "${1:-$project/dist}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m venv "$work/tools"
pip() { "$work/tools/bin/python" -m pip --quiet --disable-pip-version-check "$@" >&2; }
pip wheel --no-deps --wheel-dir "$work/own" "$project"
wheel=$(echo "$work"/own/*.whl)
version=$(basename "$wheel" | cut -d- -f2)
needs=$("$python" -c 'import platform, sys; print("%d.%d" % sys.version_info[:2], platform.machine())')
name=edge-diag-$version-python${needs/ /-}
bundle=$work/$name

# Wheels for glibc 2.28 (Debian 10, RHEL 8) and later, however new this machine is.
platforms=("--platform=manylinux2014_${needs#* }")
for minor in {17..28}; do platforms+=("--platform=manylinux_2_${minor}_${needs#* }"); done
# With pip itself, since a plant PC may have none.
pip download --only-binary :all: "${platforms[@]}" --constraint "$project/constraints.txt" \
    --dest "$bundle/wheels" "$wheel" pip

mkdir -p "$bundle/share/deploy" "$output"
cd "$project"
cp deploy/install.sh "$bundle"
cp -r README.md CONTRIBUTING.md docs "$bundle/share"
cp -r deploy/{plc,edge-diag@.service,warm_up.py} "$bundle/share/deploy"
# Files only: running an example leaves its state, with a private key, in a subdirectory.
mkdir "$bundle/share/config"
find config -maxdepth 1 -type f \( -name '*.toml' -o -name '*.fcl' \) -exec cp -t "$bundle/share/config" {} +

cd "$bundle"
echo "$version $needs" >RELEASE
find . -type f -print0 | sort -z | xargs -0 sha256sum >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .
tar --create --directory "$work" --owner 0 --group 0 --mode go=rX --file "$output/.$name.tar" "$name"
mv "$output/.$name.tar" "$output/$name.tar"
echo "$output/$name.tar"

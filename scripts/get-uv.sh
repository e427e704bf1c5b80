# Source this from the checkout. Where uv is missing, it installs uv into ./.uv and puts that on this shell's PATH.
PATH="$PATH:$PWD/.uv/bin"
uv --version >/dev/null 2>&1 || {
    PATH="$PWD/.uv/bin:$PATH"
    python3 -m pip install --quiet --upgrade --target .uv uv
}

# What the scripts share. Sourcing it moves to the top of the source tree.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034 # Used by the scripts.
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
    bold=$'\e[1m' red=$'\e[31m' green=$'\e[32m' yellow=$'\e[33m' plain=$'\e[0m'
else
    bold='' red='' green='' yellow='' plain=''
fi

say() { printf '%s\n' "$bold$*$plain"; }

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 2
}

# Prints the comment at the top of the script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}" | grep -v '^shellcheck'; }

# install_packages GROUP...: installs what is missing from those groups (or patterns) of scripts/packages.
# With NO_INSTALL set, as it is inside a test, it does nothing.
install_packages() {
    local group packages wanted package missing=() sudo=()
    [[ -z ${NO_INSTALL:-} ]] || return 0
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu, so nothing is installed. scripts/packages lists what is needed."
        return
    fi
    while read -r group packages; do
        for wanted; do
            # shellcheck disable=SC2053 # A pattern.
            [[ $group == $wanted ]] || continue
            for package in $packages; do
                [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
                    missing+=("$package")
            done
        done
    done < <(grep -v '^#' scripts/packages)
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || sudo=(sudo)
    say "Installing missing packages with ${sudo[*]/%/ }apt-get: ${missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo: install them as root, and run this again"
    # Debian starts a service when its package is installed, and a second subnet manager could take over a real fabric.
    if [[ " ${missing[*]} " == *" opensm "* && -n $(ls /sys/class/infiniband 2>/dev/null) ]]; then
        die "this host has InfiniBand hardware, on which the opensm package would start a subnet manager;" \
            "run 'systemctl mask opensm', install opensm yourself, and run this again"
    fi
    "${sudo[@]}" apt-get update -qq || say "apt-get update failed; trying with the package lists at hand."
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" \
        >/dev/null || die "apt-get could not install the packages"
    packages_changed=yes
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# GCC collects its garbage only past 1 GB, which saves a tenth of its time.
# shellcheck disable=SC2034 # Used by the scripts.
gcc_heap=--param=ggc-min-heapsize=1048576

# configure DIRECTORY [MESON OPTION...]: makes or updates a build tree that has the tests.
configure() {
    local directory=$1
    shift
    if [[ ! -f $directory/build.ninja ]]; then
        quietly meson setup "$directory" -Dtests=enabled "$@"
    elif [[ -n ${packages_changed:-} || ! -d $directory/tests ]]; then
        quietly meson setup --reconfigure "$directory" -Dtests=enabled "$@"
    else
        quietly ninja -C "$directory" build.ninja
    fi
}

# build DIRECTORY [TARGET...]
build() {
    say "Building in $1"
    if [[ -t 1 ]]; then ninja -j "$(nproc)" -C "$@"; else quietly ninja -j "$(nproc)" -C "$@"; fi
}

# Makes the directory $scratch. However the script ends, its background jobs are ended and the directory is removed.
make_scratch() {
    scratch=$(mktemp -d "${TMPDIR:-/tmp}/sacache.XXXXXX")
    chmod go+x "$scratch" # Some tests run programs as another user.
    trap clean_up EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
}

# Ends this shell's background jobs, and waits for them.
end_jobs() {
    trap '' INT TERM HUP
    local pid
    for pid in $(jobs -rp); do kill "$pid" 2>/dev/null || true; done
    wait
}

clean_up() {
    end_jobs
    chmod -R u+rwX "$scratch"
    rm -rf "$scratch"
}

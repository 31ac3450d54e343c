# What the rig's scripts share.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
PATH=$PATH:/usr/sbin:/sbin
cache=$(realpath -m "${QEMU_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sacache-qemu}")

fail() { echo "QEMU rig: $*" >&2; exit 125; }
unavailable() { echo "QEMU rig: $*" >&2; exit 77; }
require_kernel() { [[ -d $cache/kernel ]] || unavailable "there is no kernel in $cache (run $here/prepare)"; }

[[ $(uname -m) == x86_64 ]] || unavailable "the guest runs this host's programs, so the host must be x86-64"
for tool in qemu-system-x86_64 busybox cpio depmod ip make opensm ibportstate; do
    command -v $tool >/dev/null || unavailable "$tool is missing (scripts/packages lists the packages)"
done
! ldd "$(command -v busybox)" &>/dev/null || unavailable "busybox is not static (install busybox-static)"

# Sets $version, and $image to a directory with the module and the initramfs for today's sources.
build_image() {
    version=$(ls "$cache/kernel/lib/modules")
    image=$cache/image-$(cat "$here"/module/* "$here"/{init,common.sh} | sha256sum | cut -c-12)
    (
        flock 9
        [[ ! -e $image/initramfs ]] || exit 0
        mkdir -p "$image"/root/{bin,modules}
        cp -rT "$here/module" "$image/module"
        log=$(make -s -C "$cache/kernel/usr/src/linux-headers-$version" M="$image/module" 2>&1) || fail "$log"
        cd "$image/root"
        modprobe -d "$cache/kernel" -S "$version" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p overlay |
            awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | tee load-order | xargs cp -t modules
        cp "$(command -v busybox)" bin
        install "$here/init" init
        find . | cpio --quiet -o -H newc -R 0:0 >../partial
        mv ../partial ../initramfs
    ) 9>"$cache/lock"
}

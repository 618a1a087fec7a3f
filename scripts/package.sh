#!/usr/bin/env bash
# package.sh [deb] [tarball]: builds the Debian packages and the tarball into build-package/.
# It runs on Debian or Ubuntu, and needs debhelper, patchelf, jq and micromamba beside what any
# build does.
set -euo pipefail
umask 022
export LC_ALL=C
source=$(dirname "$(dirname "$(readlink -f "$0")")")
out=$source/build-package
build=$out/build stage=$out/stage
# shellcheck source=scripts/old_base.sh
. "$source/scripts/old_base.sh"

version=$(sed -nE 's/^project\(tessel VERSION ([0-9.]+).*/\1/p' "$source/CMakeLists.txt")
: "${SOURCE_DATE_EPOCH:=$(git -C "$source" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

# What is compiled into the programs: by static linking, as headers, and in the dashboard's page.
embedded_packages() {
    printf '%s\n' libc6-dev libjansson-dev uthash-dev libjs-chart.js
    package_of "$(cc -print-libgcc-file-name)"
}

# package_of FILE. dpkg knows a library under either /lib or /usr/lib, whichever it was shipped in.
package_of() {
    local file owner
    file=$(realpath "$1")
    owner=$(dpkg-query -S "$file" 2>/dev/null || dpkg-query -S "${file#/usr}")
    tail -n 1 <<<"${owner%%: *}"
}

# sources_of PACKAGE...
sources_of() {
    dpkg-query -W -f '${source:Package} (= ${source:Version})\n' "$@" | sort -u
}

# copy_notices PREFIX PACKAGE...
copy_notices() {
    local folder=$1/share/doc/tessel/third-party package
    for package in "${@:2}"; do
        install -D -m 644 "/usr/share/doc/${package%:*}/copyright" "$folder/${package%:*}.txt"
    done
    {
        echo "These source packages of $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release) are included,"
        echo "unchanged. \`apt-get source NAME=VERSION\` fetches each from that distribution."
        echo
        sources_of "${@:2}"
    } >"$folder/SOURCES"
}

# configure FOLDER CMAKE_OPTION...
configure() {
    CFLAGS="${CFLAGS-} -ffile-prefix-map=$source/=" cmake -S "$source" -B "$1" -G Ninja \
        --log-level=WARNING -DTESSEL_TESTS=OFF "${@:2}" >/dev/null
}

# compile FOLDER [TARGET...]
compile() {
    ninja -C "$@" >"$1/log" || { grep -v '^\[[0-9]*/' "$1/log" >&2 && return 1; }
}

# install_in PREFIX
install_in() {
    cmake --install "$build" --prefix "$1" --strip >/dev/null
}

# link_slurm_commands DEBIAN_FOLDER
link_slurm_commands() {
    local names name
    names=("$1"/tmp/usr/libexec/tessel/slurm/*) names=("${names[@]##*/}")
    for name in "${names[@]}"; do
        echo "usr/libexec/tessel/slurm/$name usr/bin/$name"
        echo "usr/share/man/man1/tessel-slurm.1.gz usr/share/man/man1/$name.1.gz"
    done >"$1/tessel-slurm.links"
    sed -i "s/@COMMANDS@/${names[*]}/" "$1/tessel-slurm.preinst"
}

make_deb() {
    local debian=$stage/deb/debian deb unit
    mkdir -p "$stage/deb"
    cp -r "$source/packaging/debian" "$debian"
    install_in "$debian/tmp/usr"
    copy_notices "$debian/tmp/usr" "${embedded[@]}"
    link_slurm_commands "$debian"

    # debhelper knows where this release of the distribution keeps units.
    mv "$debian/tmp/usr/lib/systemd/system/tessel.service" "$debian/tessel.service"
    for unit in tessel-jobs tessel-logins; do
        mv "$debian/tmp/usr/lib/systemd/system/$unit.service" "$debian/tessel.$unit.service"
    done
    rm -r "$debian/tmp/usr/lib"
    mv "$debian/tmp/usr/share/zsh/"{site-functions,vendor-completions}
    mv "$debian/tmp/usr/share/doc/tessel/LICENSE" "$debian/copyright"
    cat >"$debian/changelog" <<END
tessel ($version) unstable; urgency=medium

  * Version $version.

 -- $(sed -n 's/^Maintainer: //p' "$debian/control")  $(date -uRd "@$SOURCE_DATE_EPOCH")
END
    (
        cd "$stage/deb"
        BUILT_USING=$(sources_of "${embedded[@]}" | paste -sd ,) DEB_RULES_REQUIRES_ROOT=no \
            DH_QUIET=1 debian/rules binary >/dev/null
    )
    for deb in "$stage"/*.deb; do
        mv "$deb" "$out/"
        echo "$out/${deb##*/}"
    done
}

# The static programs run anywhere as they are. The others are built again, on the old base.
make_tarball() {
    local name
    name=tessel-$version-linux-$(uname -m)
    local prefix=$stage/$name file programs=() libraries
    install_in "$prefix"
    for file in "$prefix"/libexec/tessel/tessel*; do
        if [[ $(readelf -d "$file") == *NEEDED* ]]; then programs+=("${file##*/}"); fi
    done
    base_install
    base_configure
    compile "$base/build" "${programs[@]}"
    for file in "${programs[@]}"; do
        install -s -t "$prefix/libexec/tessel" "$base/build/libexec/tessel/$file"
        # The old kind of rpath goes before a user's LD_LIBRARY_PATH, where conda keeps other
        # builds of the same libraries.
        # shellcheck disable=SC2016 # the loader expands it
        patchelf --force-rpath --set-rpath '$ORIGIN/../../lib/tessel' "$prefix/libexec/tessel/$file"
    done
    mapfile -t libraries < <(base_libraries_of "${programs[@]/#/$base/build/libexec/tessel/}")
    install -D -m 644 -t "$prefix/lib/tessel" "${libraries[@]}"
    "$source/scripts/check_glibc_needs.sh" "$oldest_glibc" "$prefix"/{bin,lib/tessel}/* \
        "$prefix"/libexec/tessel/tessel*

    copy_notices "$prefix" "${embedded[@]}"
    # Those notices refer to these for the licences' full texts.
    cp -rL /usr/share/common-licenses "$prefix/share/doc/tessel/third-party/"
    base_copy_notices "$prefix/share/doc/tessel/third-party" "${libraries[@]}"

    tar -C "$stage" -czf "$out/$name.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner \
        --mode=go-w --mtime="@$SOURCE_DATE_EPOCH" "$name"
    echo "$out/$name.tar.gz"
}

(($#)) || set -- deb tarball
mapfile -t embedded < <(embedded_packages)
configure "$build"
compile "$build"
rm -rf "$stage" "$out"/tessel*
for kind; do
    "make_$kind"
done
rm -rf "$stage"

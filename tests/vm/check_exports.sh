#!/bin/sh
# A library defines, for other code to see, exactly the functions that its headers declare.
# Usage: check_exports.sh NM LIBRARY HEADER...
set -eu
nm=$1
library=$2
shift 2

case $library in
*.a) visible=--extern-only ;;
*) visible=--dynamic ;;
esac

declared=$(cat "$@" | tr '\n' ' ' | grep -o 'TVMB_API [^(;#]*tvmb_[a-z0-9_]*(' |
    sed 's/.*\(tvmb_[a-z0-9_]*\)($/\1/' | sort -u)
# Names that begin with two underscores are the toolchain's, such as a sanitizer's.
defined=$("$nm" "$visible" --defined-only "$library" | awk 'NF == 3 && $3 !~ /^__/ { print $3 }' |
    sort -u)

if [ -z "$declared" ] || [ "$declared" != "$defined" ]; then
    echo "These are declared but not exported, or exported but not declared:"
    printf '%s\n%s\n' "$declared" "$defined" | sort | uniq -u
    exit 1
fi

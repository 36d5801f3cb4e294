#!/bin/sh
# usage: check_example.sh TVMB EXAMPLE GRAPH. Compiles the graph, and checks what the example prints.
set -eu
model=$(mktemp)
trap 'rm -f "$model"' EXIT

"$1" compile "$3" -o "$model"
printed=$("$2" "$model")
echo "$printed"
[ "$printed" = "1 x 4 x 3: 101.0000 50.5000 ...
2 x 3 x 3: 101.0000 50.5000 ..." ]

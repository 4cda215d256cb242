#!/bin/sh
# Makes a small store, its cache and a bundle with the installed unlearn-tui: make.sh FOLDER ARCHIVE.
# Run it once for each release that changes a stored format. The archives of earlier releases never change.
set -eu
mkdir -p "$1/project"
cd "$1/project"
export UNLEARN_TUI_HOME="$1/home" UNLEARN_TUI_WARM_SECONDS=10 OMP_NUM_THREADS=1

cat > method.py <<'END'
def shrink(model, forget_loader, retain_loader, factor=0.9):
    for weight in model.parameters():
        weight.data *= factor
END
cat > model.py <<'END'
from torch import nn


def narrow():
    return nn.Sequential(nn.Linear(64, 8), nn.ReLU(), nn.Linear(8, 10))
END
printf 'method,seed,lr,forget acc,retain acc\nretrain,0,,0.5,99\nours,0,0.1,2,97\nours,1,0.1,3,96\nother,0,0.5,40,98\n' > table.csv

unlearn-tui register method method.py:shrink
unlearn-tui run digits --models 3 --method finetune --keep-weights --metric mia
unlearn-tui run digits --models 3 --method shrink
unlearn-tui run digits --models 3 --method gradient-ascent --set lr=1e30
unlearn-tui sweep digits --models 3 --method scrub --set epochs=1,2
unlearn-tui run digits --models 2 --method ssd --model model.py:narrow --train-epochs 3 --forget random:20
unlearn-tui run facts --models 1 --method gradient-ascent --train-epochs 2
unlearn-tui import table.csv --benchmark mine
unlearn-tui export digits/class:3 ../digits.unlearn
for benchmark in digits/class:3 digits+narrow+epochs=3/random:20 facts+epochs=2/class:0,1,2 mine; do
  unlearn-tui rank "$benchmark" --format json
done > ../rows.json

# Jobs that never ran: the second waits behind the first, and both are cancelled.
unlearn-tui run digits --models 3 --method finetune --set epochs=9999 --detach
unlearn-tui run digits --models 3 --method shrink --set factor=0.5 --detach
unlearn-tui jobs cancel 8
unlearn-tui jobs cancel 7
sleep 15
rm -r ../home/catalogs ../home/runners ../home/host
tar --create --xz --owner 0 --group 0 --numeric-owner --file "$2" --directory "$1" .

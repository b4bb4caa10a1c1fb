#!/bin/bash
# Counts the primes below 10,000,000 in 40 tasks, and checks the total.
#
#   clusterctl run examples/primes.sh
#
#$ -N primes
#$ -t 1-40
#$ -cwd
#$ -j y
#$ -o primes.log
set -euo pipefail

readonly limit=10000000 known_total=664579
readonly tasks=${SGE_TASK_LAST:?submit this script with clusterctl run or qsub}
readonly counts=primes-counts.$JOB_ID

from=$((limit * (SGE_TASK_ID - 1) / tasks))
to=$((limit * SGE_TASK_ID / tasks))
# factor prints "7: 7" for a prime, and "8: 2 2 2" for any other number.
count=$(seq "$from" $((to - 1)) | factor | grep -c ': [0-9][0-9]*$')
echo "task $SGE_TASK_ID on $HOSTNAME: $count primes from $from to $((to - 1))"

# A count is its file's name, so that no task can see half of one.
mkdir -p "$counts"
: >"$counts/$SGE_TASK_ID=$count"

# The last task to finish adds up. If two finish together, only one can move the folder.
finished=("$counts"/*)
if ((${#finished[@]} == tasks)) && mv "$counts" "$counts.done" 2>/dev/null; then
    total=0
    for file in "${finished[@]}"; do
        total=$((total + ${file##*=}))
    done
    rm -r "$counts.done"
    if ((total != known_total)); then
        echo "WRONG: counted $total primes below $limit, but there are $known_total"
        exit 1
    fi
    echo "There are $total primes below $limit, which matches the known value."
fi

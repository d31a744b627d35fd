#!/bin/sh
# Creates the namespace and Redraft's search attributes where they are missing. A retention changed later is kept.
set -eu
namespace=${TEMPORAL_NAMESPACE:-default}

# The server listens before it can answer, and takes a few seconds to notice a new namespace.
patiently() {
  for _ in $(seq 60); do
    "$@" && return
    sleep 1
  done
  return 1
}

ensure_namespace() {
  temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
    temporal operator namespace create --namespace "$namespace" --retention 876000h
}

patiently ensure_namespace
for name in RedraftState RedraftOutcome RedraftBatch; do
  patiently temporal operator search-attribute create --namespace "$namespace" --name "$name" --type Keyword
done

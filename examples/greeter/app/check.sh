#!/usr/bin/env bash
# Checks greetings.txt: one LANGUAGE=Greeting a line, no language twice, and English among them.
set -euo pipefail

file=app/greetings.txt
seen=' '
number=0
failed=0

complain() {
  echo "::error file=$file,line=$number::$1"
  failed=1
}

while IFS= read -r line || [[ -n $line ]]; do
  number=$((number + 1))
  line=${line%$'\r'}
  if [[ -z $line ]]; then
    continue
  elif [[ ! $line =~ ^([a-z]{2})=.+$ ]]; then
    complain "'$line' is not a greeting; write a two-letter language and its word, such as en=Hello"
  elif [[ $seen == *" ${BASH_REMATCH[1]} "* ]]; then
    complain "the language ${BASH_REMATCH[1]} is listed twice; remove one"
  else
    seen+="${BASH_REMATCH[1]} "
  fi
done <"$file"

[[ $seen == *" en "* ]] || complain "there is no English greeting to fall back on; add en=Hello"
((failed == 0)) && echo "greetings are in order:$seen"

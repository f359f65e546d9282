# shellcheck shell=bash
# Completion for rdmarpcctl(8). Commands and options come from its --help, and names from the server.

_rdmarpcctl() {
  local line=${COMP_LINE:0:COMP_POINT} words path=() target=() current='' option='' word
  local program=${1/#\~/$HOME} help choices=''
  # COMP_WORDS would split URLs and addresses at their colons.
  read -ra words <<<"$line"
  if [[ $line != *[[:space:]] ]]; then
    current=${words[-1]}
    unset 'words[-1]'
  fi

  help=$("$program" --help 2>/dev/null)
  for word in "${words[@]:1}"; do
    if [[ -n $option ]]; then
      [[ $option != --admin* ]] || target+=("$option" "$word")
      option=''
    elif [[ $word == --admin*=* ]]; then
      target+=("$word")
    elif [[ $word == -* ]]; then
      [[ $help != *"  $word "[A-Z]* ]] || option=$word
    else
      path+=("$word")
      help=$("$program" "${path[@]}" --help 2>/dev/null)
    fi
  done

  COMPREPLY=()
  if [[ $option == --admin-* ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$current")
    return
  elif [[ -n $option ]]; then
    return
  elif [[ $current == -* ]]; then
    choices=$(grep -oE '^  (-h,)?--[a-z-]+' <<<"$help" | sed 's/^ *\(-h,\)\?//')
  else
    case ${path[*]} in
      'exports add')
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -d -- "$current")
        return
        ;;
      'listeners remove' | 'exports change' | 'exports remove' | 'allow remove' | \
        'connections show' | 'connections close' | 'locks release' | 'clients show' | \
        'clients expire' | 'config set')
        # The first column of the list, below its heading.
        choices=$("$program" "${target[@]}" --timeout 1s "${path[0]}" 2>/dev/null |
          sed '1d; s/^ *//; s/  .*//')
        ;;
      *) choices=$(sed -n '/^Subcommands:/,$s/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$help") ;;
    esac
  fi

  # Not compgen -W, which would expand what the server sent.
  while IFS= read -r word; do
    if [[ -n $word && $word == "$current"* ]]; then
      [[ $COMP_WORDBREAKS != *:* ]] || word=${word#"${current%"${current##*:}"}"}
      COMPREPLY+=("$(printf %q "$word")")
    fi
  done <<<"$choices"
}

complete -F _rdmarpcctl rdmarpcctl

# Completion of tessel for bash. `tessel completion words` knows what may come next.

_tessel() {
    local rest=${COMP_LINE:0:COMP_POINT} words=() starts=() lines line i
    # bash also splits at = and :, so join what no space parts.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then words+=("") starts+=("$i"); fi
        rest=${rest#"${rest%%[![:space:]]*}"}
        if ((i < COMP_CWORD)); then words[-1]+=${COMP_WORDS[i]}; else words[-1]+=$rest; fi
        rest=${rest#"${COMP_WORDS[i]}"}
    done
    mapfile -t lines < <("${1/#\~/$HOME}" completion words -- "${words[@]:1}" 2>/dev/null)

    COMPREPLY=()
    case ${lines[0]-} in
    words)
        for line in "${lines[@]:1}"; do
            line=${line%%$'\t'*}
            COMPREPLY+=("${line#"${words[-1]%"$2"}"}")
        done
        ;;
    files) compopt -o default ;;
    command*)
        i=${starts[${lines[0]#command } + 1]}
        if declare -F _command_offset >/dev/null; then
            _command_offset "$i"
        else
            compopt -o default
            ((i < COMP_CWORD)) || [[ $2 == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$2")
        fi
        ;;
    esac
}

complete -F _tessel tessel

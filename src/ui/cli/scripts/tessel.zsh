#compdef tessel
# Completion of tessel for zsh. `tessel completion words` knows what may come next.

_tessel() {
    local -a lines candidates
    local program=${(Q)words[1]/#\~/$HOME}
    lines=(${(f)"$($program completion words -- "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" \
        2>/dev/null)"})
    case $lines[1] in
    words)
        candidates=("${(@)${(@)${(@)lines[2,-1]//\\/\\\\}//:/\\:}/$'\t'/:}")
        _describe tessel candidates
        ;;
    files)
        compset -P 1 '-*='
        _files
        ;;
    command*)
        compset -n $((${lines[1]#command } + 2))
        _normal
        ;;
    esac
}

# The file may be found on fpath, or sourced.
if [[ $funcstack[1] == _tessel ]]; then _tessel "$@"; else compdef _tessel tessel; fi

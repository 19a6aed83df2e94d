# shellcheck shell=bash
# Completion of trainhost for bash. The program makes the offers; without any, bash offers files.
_trainhost() {
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    if [[ ${COMPREPLY[0]:-} == *= ]]; then
        compopt -o nospace 2>/dev/null
    fi
    return 0
}
complete -o default -F _trainhost trainhost

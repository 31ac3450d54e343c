# Bash completion for sacache. It reads the program's own help, so it knows every command and option.
# shellcheck shell=bash

_sacache_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

_sacache_ports() {
    local port
    for port in /sys/class/infiniband/*/ports/*; do
        port=${port#/sys/class/infiniband/}
        [[ $port == '*'* ]] || echo "${port%%/*}/${port##*/}"
    done
}

# _sacache_value HELP_LINE WORD: fails unless the option of that line takes a value.
_sacache_value() {
    [[ $1 =~ ^\ \ [^\ ]+\ ([A-Z_]+) ]] || return 1
    case ${BASH_REMATCH[1]} in
    FILE | DIR)
        compopt -o filenames 2>/dev/null
        _sacache_offer -f -- "$2"
        ;;
    USER) _sacache_offer -u -- "$2" ;;
    PORT) _sacache_offer -W "$(_sacache_ports) $([[ $1 == *'"all"'* ]] && echo all)" -- "$2" ;;
    WORD) _sacache_offer -W "$(sed 's/.*(//; s/[,)]//g' <<<"$1")" -- "$2" ;;
    esac
    return 0
}

_sacache() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} at=1 help option i
    COMPREPLY=()
    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == -* || ${COMP_WORDS[at]} == help ]]; do ((++at)); done
    if ((at == COMP_CWORD)); then
        help=$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p')
        _sacache_offer -W "$help --help --version --json" -- "$word"
        return
    fi

    # What follows run's own options is another program's command line.
    if [[ ${COMP_WORDS[at]} == run ]]; then
        for ((i = at + 1; i < COMP_CWORD; ++i)); do
            [[ ${COMP_WORDS[i]} == -- ]] || continue
            if declare -F _command_offset >/dev/null; then
                _command_offset $((i + 1))
            else
                _sacache_offer -c -- "$word"
            fi
            return
        done
    fi

    help=$("$program" "${COMP_WORDS[at]}" --help 2>/dev/null | grep '^  -')
    # Bash makes three words of --option=value.
    option=${COMP_WORDS[COMP_CWORD - 1]}
    [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=
    if [[ $option =~ ^--?[A-Za-z][a-z-]*$ ]] && _sacache_value "$(grep -m1 -E "^  (-.,)?${option}[ ,]" <<<"$help")" "$word"; then
        return
    fi
    if [[ $word == -* ]]; then
        _sacache_offer -W "$(sed -E 's/^  (-.,)?([^ ]*).*/\2/' <<<"$help")" -- "$word"
    elif [[ ${COMP_WORDS[at]} == run ]]; then
        _sacache_offer -c -- "$word"
    fi
}

complete -F _sacache sacache

# Completion of irlens @VERSION@ for bash. Each row is COMMAND;FLAG;OFFER;HELP.
# shellcheck shell=bash
_irlens_rows=(
@COMMANDS@
)

_irlens() {
    local typed=$2 before=$3 command=${COMP_WORDS[1]}
    local row name flag offer commands='' flags='' operands='' value=''
    # bash splits --flag=value into three words.
    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
    for row in "${_irlens_rows[@]}"; do
        name=${row%%;*} row=${row#*;}
        flag=${row%%;*} row=${row#*;}
        offer=${row%%;*}
        [[ $flag ]] || commands+=" $name"
        [[ $name == "$command" ]] || continue
        [[ $flag ]] || operands=$offer
        [[ $flag != "$before" || $offer == none ]] || value=$offer
        flags+=${flag:+ $flag}
    done

    if ((COMP_CWORD == 1)); then
        offer="=$commands --help --version"
    elif [[ $typed == -* && $operands ]]; then
        # A command with no flags here has them in the Python package.
        offer="=${flags:-$("${1/#\~/$HOME}" "$command" --help 2>/dev/null | grep -oE '^  -[a-z-]+')}"
    else
        offer=${value:-$operands}
    fi
    COMPREPLY=()
    case $offer in
        path) compopt -o default ;;
        =*) read -rd '' -a COMPREPLY < <(compgen -W "${offer#=}" -- "$typed") ;;
    esac
    return 0
}

complete -F _irlens irlens

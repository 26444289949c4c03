#compdef irlens
# Completion of irlens @VERSION@ for zsh. Each row is COMMAND;FLAG;OFFER;HELP.
local -a rows=(
@COMMANDS@
)

local row name flag offer help action program=${words[1]/#\~/$HOME}
local -a commands specs
for row in $rows; do
    IFS=';' read -r name flag offer help <<<$row
    [[ -n $flag ]] || commands+=("$name:$help")
    [[ $name == "$words[2]" ]] || continue
    case $offer in
        (none) action= ;;
        (path) action=':path:_files' ;;
        (any) action=':value: ' ;;
        (*) action=":value:(${offer#=})" ;;
    esac
    [[ $flag != --* || -z $action ]] || flag+='='
    specs+=("*${flag:+${flag}[${help//]/\\]}]}$action")
done

if (( CURRENT == 2 )); then
    _describe command commands || compadd -- --help --version
    return
fi
# A command with no flags here has them in the Python package.
if (( $#specs == 1 )) && [[ $PREFIX == -* ]]; then
    specs+=($($program $words[2] --help 2>/dev/null | grep -oE '^  -[a-z-]+'))
fi
shift words
(( CURRENT-- ))
(( $#specs )) && _arguments -S : $specs

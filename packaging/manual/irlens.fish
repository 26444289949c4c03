# Completion of irlens @VERSION@ for fish. Each row is COMMAND;FLAG;OFFER;HELP.
set -l rows \
@COMMANDS@

function __irlens_command_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end

# A command with no flags here has them in the Python package.
function __irlens_flags_from_help
    set -l words (commandline -opc)
    string match -q -- '-*' (commandline -ct); and command -q $words[1]; or return
    $words[1] $words[2] --help 2>/dev/null | string replace -rf '^  (-[a-z-]+).*' '$1'
end

complete -c irlens -n __irlens_command_is -f -l help
complete -c irlens -n __irlens_command_is -f -l version
for row in $rows
    set -l part (string split -m 3 ';' -- $row)
    set -l rule -c irlens -n "__irlens_command_is $part[1]"
    if test -z "$part[2]"
        complete -c irlens -n __irlens_command_is -f -a $part[1] -d $part[4]
        string match -q -- "$part[1];-*" $rows; or complete $rule -a '(__irlens_flags_from_help)'
    else
        set -a rule (string replace -r -- '^--' --long-option= $part[2] |
            string replace -r -- '^-(\w)$' '--short-option=$1') -d $part[4]
        test $part[3] = none; or set -a rule --require-parameter
    end
    switch $part[3]
        case any
            set -a rule --no-files
        case '=*'
            set -a rule --no-files -a (string sub -s 2 -- $part[3])
    end
    complete $rule
end

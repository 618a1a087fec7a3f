# Completion of tessel for fish. `tessel completion words` knows what may come next.

function __tessel_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    set -l lines ($program completion words -- $words "$typed" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lines[2..]
        case files
            # What fish offers for a command that it knows nothing of.
            complete -C "__tessel_unknown $typed"
        case 'command *'
            set -l line (string escape -- $words) "$typed"
            set -l first (math (string replace 'command ' '' -- $lines[1]) + 1)
            complete -C "$line[$first..]"
    end
end

complete -c tessel -f -a '(__tessel_complete)'

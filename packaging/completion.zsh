#compdef trainhost
# Completion of trainhost for zsh. The program makes the offers; without any, zsh offers files.
local -a offers
offers=(${(f)"$(${~words[1]} complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (( ! $#offers )); then
    compset -P '*='
    _files
elif [[ $offers[1] == *= ]]; then
    compadd -Q -S '' -a offers
else
    compadd -a offers
fi

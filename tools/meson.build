if get_option('compiler')
    subdir('cli')
endif
# The command describes itself, so a cross build goes without these.
if get_option('compiler') and not meson.is_cross_build()
    custom_target('man-page', output: 'tvmb.1', command: [tvmb_command, '--man-page'],
                  capture: true, install: true, install_tag: 'man',
                  install_dir: get_option('mandir') / 'man1')
    custom_target('bash-completion', output: 'tvmb', command: [tvmb_command, '--bash-completion'],
                  capture: true, install: true, install_tag: 'doc',
                  install_dir: get_option('datadir') / 'bash-completion/completions')
endif
if get_option('python')
    subdir('python')
endif
subdir('bench')

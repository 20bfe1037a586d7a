foreach name : ['inspanConfig.cmake', 'inspanConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package_facts,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'inspan',
    install_tag: 'devel',
  )
endforeach

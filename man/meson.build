find_program('scdoc', native: true)
render_page = find_program('render')

library_pages = ['rdmarpc_clnt_create.3', 'rdmarpc_options.3', 'rdmarpc_svc_create.3']
daemon_pages = get_option('mgmt') ? ['rdmarpcd.8', 'rdmarpcd.toml.5', 'rdmarpcctl.8'] : []
man_pages = []
foreach page : ['rdmarpc.1', 'rdmarpc.7'] + library_pages + daemon_pages
  man_pages += custom_target(page,
    input: page + '.scd',
    output: page,
    command: render_page,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach

subdir('echo')
subdir('nfs3')
subdir('gateway')

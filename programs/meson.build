subdir('echo')
subdir('nfs3')

subdir('store')
subdir('core')

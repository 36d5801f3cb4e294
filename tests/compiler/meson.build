subdir('frontends/json')

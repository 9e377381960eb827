# ansible-playbook -i INVENTORY deploy/ansible/playbook.yml
#
# Installs this copy of gremlins on the inventory's hosts, each with a web trigger behind TLS, and writes the
# cluster file for a conductor. docs/guides/cluster.md lists the variables. It needs no collection.

- name: Install gremlins
  hosts: "{{ gremlins_hosts | default('all') }}"
  become: true
  gather_facts: false
  force_handlers: true

  vars:
    secrets: "{{ gremlins_secrets | default(inventory_dir ~ '/gremlins', true) | realpath }}"
    address: "{{ gremlins_address | default(ansible_host) | default(inventory_hostname) }}"
    modules: "{{ gremlins_modules | default([]) }}"
    module_files: "{{ modules | select('search', '[.][cm]?[jt]s$') | list }}"
    release: "/opt/gremlins/{{ archive.stdout }}"
    # Named for the address, so that a node that moves gets a new certificate.
    identity: "{{ secrets }}/nodes/{{ inventory_hostname }}-{{ address }}"
    new_key: [openssl, req, -x509, -newkey, ec, -pkeyopt, "ec_paramgen_curve:P-256", -noenc, -days, "3650"]

  tasks:
    - name: Check that Node.js 20.19 or later is where the unit will look for it
      ansible.builtin.command:
        argv: [env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", node, --version]
      register: node
      check_mode: false
      changed_when: false
      failed_when: node.rc != 0 or node.stdout[1:] is version('20.19', '<')

    - name: Prepare on this machine
      delegate_to: localhost
      become: false
      check_mode: false
      vars:
        # An inventory's own setting would outrank the keyword above.
        ansible_become: false
      block:
        - name: Make the folder for the secrets
          run_once: true
          ansible.builtin.file:
            path: "{{ secrets }}/nodes"
            state: directory
            mode: "0700"

        - name: Keep the secrets out of git
          run_once: true
          ansible.builtin.copy:
            content: "*\n"
            dest: "{{ secrets }}/.gitignore"
            mode: "0600"
            force: false

        - name: Make the token
          run_once: true
          ansible.builtin.shell:
            cmd: umask 077 && openssl rand -hex -out token 32
            chdir: "{{ secrets }}"
            creates: token

        - name: Make the certificate authority
          run_once: true
          ansible.builtin.command:
            argv: "{{ new_key + authority + ['-keyout', 'ca.key', '-out', 'ca.pem'] }}"
            chdir: "{{ secrets }}"
            creates: ca.pem
          vars:
            authority: [-subj, /CN=gremlins authority, -addext, "keyUsage=critical,keyCertSign"]
          register: authority_made

        - name: Make each node's certificate
          ansible.builtin.command:
            argv: "{{ new_key + signed + ['-keyout', identity ~ '.key', '-out', identity ~ '.pem'] }}"
            chdir: "{{ secrets }}"
            creates: "{{ omit if authority_made is changed else identity ~ '.pem' }}"
          vars:
            signed:
              - -CA
              - ca.pem
              - -CAkey
              - ca.key
              - -subj
              - /CN=gremlins node
              - -addext
              - basicConstraints=critical,CA:FALSE
              - -addext
              - "subjectAltName={{ 'IP' if address is search('^[0-9.]+$|:') else 'DNS' }}:{{ address }}"

        - name: Pack gremlins with its dependencies
          run_once: true
          ansible.builtin.command:
            argv: [bash, "{{ playbook_dir }}/pack", "{{ secrets }}/gremlins.tar.gz"]
          register: archive
          changed_when: false

        - name: Write the cluster file
          run_once: true
          ansible.builtin.template:
            src: cluster.yaml.j2
            dest: "{{ secrets }}/cluster.yaml"
            mode: "0600"

    - name: Make the folders
      ansible.builtin.file:
        path: "{{ item.path }}"
        state: directory
        owner: root
        mode: "{{ item.mode }}"
      loop:
        - { path: "{{ release }}", mode: "0755" }
        - { path: /etc/gremlins/modules, mode: "0755" }
        - { path: /var/lib/gremlins, mode: "0700" }

    - name: Install the package
      when: not ansible_check_mode
      ansible.builtin.unarchive:
        src: "{{ secrets }}/gremlins.tar.gz"
        dest: "{{ release }}"
        creates: "{{ release }}/package.json"

    - name: Put the command on the path
      ansible.builtin.file:
        src: "{{ release }}/bin/gremlins.js"
        dest: /usr/local/bin/gremlins
        state: link
        follow: false
        force: "{{ ansible_check_mode }}"
      notify: Restart gremlins

    - name: Install the token and the certificate
      ansible.builtin.copy:
        src: "{{ item.src }}"
        dest: "{{ item.dest }}"
        owner: root
        mode: "0600"
      diff: false
      loop:
        - { src: "{{ secrets }}/token", dest: /var/lib/gremlins/token }
        - { src: "{{ identity }}.key", dest: /etc/gremlins/node.key }
        - { src: "{{ identity }}.pem", dest: /etc/gremlins/node.pem }
      notify: Restart gremlins

    - name: Install your modules
      ansible.builtin.copy:
        src: "{{ item if item is abs else inventory_dir ~ '/' ~ item }}"
        dest: /etc/gremlins/modules/
        owner: root
        mode: "0644"
      loop: "{{ module_files }}"
      notify: Restart gremlins

    - name: Install the web trigger's profile and the unit
      ansible.builtin.template:
        src: "{{ item.src }}"
        dest: "{{ item.dest }}"
        owner: root
        mode: "0644"
      loop:
        - { src: web.js.j2, dest: /etc/gremlins/web.js }
        - { src: node.env.j2, dest: /etc/gremlins/node.env }
        - { src: "{{ playbook_dir }}/../gremlins@.service", dest: /etc/systemd/system/gremlins@.service }
      notify: Restart gremlins

    - name: Restart what has changed
      ansible.builtin.meta: flush_handlers

    - name: Start gremlins, now and at every boot
      when: not ansible_check_mode
      ansible.builtin.systemd:
        name: gremlins@node
        enabled: true
        state: started

    - name: Check that each node answers this machine
      when: not ansible_check_mode
      delegate_to: localhost
      become: false
      run_once: true
      vars:
        ansible_become: false
      ansible.builtin.command:
        argv:
          [node, "{{ playbook_dir }}/../../bin/gremlins.js", status, --cluster, "{{ secrets }}/cluster.yaml"]
      register: status
      changed_when: false
      until: status.rc == 0
      retries: 20
      delay: 1

  handlers:
    - name: Restart gremlins
      when: not ansible_check_mode
      ansible.builtin.systemd:
        name: gremlins@node
        daemon_reload: true
        state: restarted
